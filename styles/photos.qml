<!DOCTYPE qgis>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Photo, looking this way" scalemaxdenom="2500"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker">
        <layer class="SimpleMarker" pass="1"><prop k="name" v="arrowhead"/><prop k="size" v="2.6"/><prop k="color" v="#4477aa"/><prop k="outline_color" v="#4477aa"/><prop k="outline_width" v="0.3"/><data_defined_properties><Option type="Map"><Option type="Map" name="properties">
            <Option type="Map" name="angle"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
              <Option name="expression" type="QString" value="coalesce(yaw, 0) - 90"/></Option>
          </Option></Option></data_defined_properties></layer>
      </symbol>
    </symbols>
  </renderer-v2>
</qgis>

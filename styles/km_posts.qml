<!DOCTYPE qgis [
  <!ENTITY roomy "spacing_m &gt;= @map_scale * 0.03">
  <!ENTITY reach_mm "clamp(6.5, 3600 / @map_scale, 30)">
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
  <!-- A post shows when its like lie 30 mm apart on the map. Its label stands to the left of the route. -->
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Km post" filter="&roomy;"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker">
        <layer class="SimpleMarker" pass="1"><prop k="name" v="line"/><prop k="size" v="13"/><prop k="color" v="#555555"/><prop k="outline_color" v="#555555"/><prop k="outline_width" v="0.3"/><data_defined_properties><Option type="Map"><Option type="Map" name="properties">
            <Option type="Map" name="angle"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
              <Option name="expression" type="QString" value="bearing + 90"/></Option>
            <Option type="Map" name="size"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
              <Option name="expression" type="QString" value="2 * &reach_mm;"/></Option>
          </Option></Option></data_defined_properties></layer>
      </symbol>
    </symbols>
  </renderer-v2>
  <labeling type="rule-based">
    <rules>
      <rule scalemaxdenom="0" filter="&roomy;">
        <settings>
          <text-style fieldName="km_text" isExpression="1" fontSize="9" textColor="#222222" textOpacity="1" multilineHeight="1" fontWeight="75">
            <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="#ffffff" bufferOpacity="0.9" bufferJoinStyle="128"/>
          </text-style>
          <placement placement="1" quadOffset="4" offsetUnits="MM" priority="9" distUnits="MM"/>
          <rendering drawLabels="1" obstacle="1"/>
          <dd_properties><Option type="Map"><Option type="Map" name="properties">
            <Option type="Map" name="OffsetXY"><Option name="active" type="bool" value="true"/><Option name="type" type="int" value="3"/>
              <Option name="expression" type="QString" value="array(-sin(radians(bearing + @map_rotation + 90)) * (&reach_mm; + 6.5), cos(radians(bearing + @map_rotation + 90)) * (&reach_mm; + 3))"/></Option>
          </Option></Option></dd_properties>
        </settings>
      </rule>
    </rules>
  </labeling>
</qgis>
